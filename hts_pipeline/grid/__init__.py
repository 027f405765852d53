"""Facts about the US grid: its balancing authorities and regions."""
