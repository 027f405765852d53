"""One model for all the series of a hierarchy, which learns from each what the others need."""
