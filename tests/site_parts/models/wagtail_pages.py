from django.db import models
from modelcluster.fields import ParentalKey
from wagtail.admin.panels import InlinePanel
from wagtail.models import Page


class EventPage(Page):
    content_panels = [*Page.content_panels, InlinePanel("speakers")]


class Speaker(models.Model):
    page = ParentalKey(EventPage, related_name="speakers")
    name = models.CharField(max_length=50)
