"""Knows nothing of snowflakes, and has columns that one would overflow."""

from django.contrib.contenttypes.fields import GenericForeignKey, GenericRelation
from django.db import models


class Generic(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.PositiveIntegerField()
    target = GenericForeignKey()

    class Meta:
        abstract = True


class Like(Generic):
    pass


class Flag(Generic):
    pass


class Unused(Generic):
    pass


class SpecialOffer(models.Model):
    likes = GenericRelation(Like)
    similar = models.ManyToManyField("self")


class Discount(models.Model):
    buyer = models.ForeignKey(SpecialOffer, models.CASCADE)
    offer_id = models.PositiveIntegerField()
    last_buyer_id = models.IntegerField()
    special_offer_id = models.BigIntegerField()
    telegram_id = models.IntegerField()
