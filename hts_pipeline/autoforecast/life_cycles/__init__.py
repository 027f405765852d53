"""Items that launch and end: the plan that a user gives, and what it does to a forecast."""
