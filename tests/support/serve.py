"""`python -m` this to start a site's process."""

from tests.support.remote import serve

serve()
