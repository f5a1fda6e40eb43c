"""Short numbers that hold no time, from ticket servers. They are unique, but have gaps."""

from .fields import TicketField
from .issuing import next_ticket, next_tickets

__all__ = ["TicketField", "next_ticket", "next_tickets"]
