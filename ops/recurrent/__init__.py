"""Recurrent ops. Each is a spelling of one of four cells, and says how it maps onto `recurrence.Sweep`."""
