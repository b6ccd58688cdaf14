"""The compiled side of a recurrence: one driver that takes any step through time, forward or backward."""
