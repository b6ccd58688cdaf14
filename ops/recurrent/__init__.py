"""Recurrent ops. Each is a variant of one of four cells, and says how it maps onto `recurrence.Sweep`."""
