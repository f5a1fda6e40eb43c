from uuid import uuid4

from django.contrib.auth.models import UserManager
from django.db import models
from simple_history.models import HistoricalRecords
from taggit.managers import TaggableManager
from taggit.models import CommonGenericTaggedItemBase, TaggedItemBase

from django_snowflake.fields import SnowflakeField
from django_snowflake.models import SnowflakeModel
from django_snowflake.tickets import TicketField


class Author(SnowflakeModel):
    name = models.CharField(max_length=50, default="")

    class Meta:
        ordering = ["id"]

    def __str__(self):
        return self.name


class Tag(SnowflakeModel):
    name = models.CharField(max_length=50, unique=True)
    uses = models.IntegerField(default=0)


class Post(SnowflakeModel):
    title = models.CharField(max_length=50, default="")
    views = models.BigIntegerField(default=0)
    author = models.ForeignKey(Author, models.CASCADE, null=True, blank=True)
    tags = models.ManyToManyField(Tag, blank=True)

    def __str__(self):
        return self.title


class Comment(SnowflakeModel):
    post = models.ForeignKey(Post, models.CASCADE, related_name="comments")
    text = models.CharField(max_length=50, default="")


class Poll(Post):
    question = models.CharField(max_length=50, default="")


class Quiz(Poll):
    pass


class Profile(models.Model):
    author = models.OneToOneField(Author, models.CASCADE, primary_key=True)


class Order(models.Model):
    public_id = SnowflakeField(primary_key=False, unique=True, editable=True)
    note = models.CharField(max_length=50, default="", editable=False)


class Bookmark(models.Model):
    """No snowflake key of its own."""

    post = models.ForeignKey(Post, models.CASCADE)
    order = models.ForeignKey(Order, models.CASCADE, to_field="public_id", null=True, blank=True)


class DiscordMessage(models.Model):
    id = SnowflakeField(layout="discord", auto=False)


class WideTaggedItem(CommonGenericTaggedItemBase, TaggedItemBase):
    object_id = models.BigIntegerField(db_index=True)


class Photo(SnowflakeModel):
    caption = models.CharField(max_length=50, default="")
    labels = TaggableManager(through=WideTaggedItem)
    history = HistoricalRecords(use_base_model_db=True)


class Event(SnowflakeModel):
    """Its own created_at must not be confused with the one in its key."""

    created_at = models.DateTimeField(null=True)


class Numbered(models.Model):
    number = TicketField()

    class Meta:
        abstract = True


class Invoice(Numbered):
    id = TicketField(primary_key=True, sequence="documents")


class Receipt(Numbered):
    id = TicketField(primary_key=True, sequence="documents")
    invoice = models.ForeignKey(Invoice, models.CASCADE)


class Line(models.Model):
    pk = models.CompositePrimaryKey("tenant", "id")
    tenant = models.IntegerField()
    id = SnowflakeField(primary_key=False)
    total = models.IntegerField(default=0)


class Named(models.Model):
    name = models.CharField(max_length=50, unique=True)
    uses = models.IntegerField(default=0)
    objects = UserManager()  # Its class is not ours, and it is on an abstract base.

    class Meta:
        abstract = True


class Account(SnowflakeModel, Named):
    owner = models.ForeignKey(Author, models.CASCADE, null=True, related_name="accounts")
    token = models.UUIDField(default=uuid4)
    options = models.JSONField(default=dict)
    code = SnowflakeField(primary_key=False, null=True, unique=True)


class Seller(Account):
    shop = models.CharField(max_length=50, default="")


class Place(models.Model):
    place_id = SnowflakeField()
    city = models.CharField(max_length=50, default="")


class Venue(Tag, Place):
    pass


class Kiosk(Place):
    near = models.CharField(max_length=50)

    def save_base(self, **kwargs):
        self.place_ptr_id = Place.objects.get(city=self.near).pk
        super().save_base(**kwargs)
