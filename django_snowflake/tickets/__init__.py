"""Short numbers that hold no time, from ticket servers. They are unique, but have gaps."""

from .issuing import TicketField, next_ticket, next_tickets

__all__ = ["TicketField", "next_ticket", "next_tickets"]
