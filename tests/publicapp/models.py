from django.db import models
from simple_history.models import HistoricalRecords

from django_snowflake.fields import SnowflakeAutoField
from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField
from django_snowflake.tickets import TicketField


class Writer(models.Model):
    id = SnowflakeAutoField()
    public_id = PublicIdField("user")
    history = HistoricalRecords(excluded_fields=["public_id"], use_base_model_db=True)


class Story(SnowflakeModel):
    public_id = PublicIdField("post")
    title = models.CharField(max_length=50, default="", blank=True)
    writer = models.ForeignKey(Writer, models.CASCADE, null=True, blank=True)
    readers = models.ManyToManyField(Writer, blank=True, related_name="read")


class Serial(Story):
    pass


class Archived(Story):
    class Meta:
        proxy = True


class Cover(models.Model):
    story = models.OneToOneField(Story, models.CASCADE, primary_key=True)


class Jacket(models.Model):
    story = models.OneToOneField(Story, models.CASCADE, primary_key=True)
    public_id = PublicIdField("jacket")
    title = models.CharField(max_length=50, default="", blank=True)
    saves = models.IntegerField(default=0)

    def save(self, *, update_fields=None, **kwargs):
        self.saves += 1
        super().save(update_fields=update_fields and update_fields | {"saves"}, **kwargs)


class Essay(SnowflakeModel):
    public_id = PublicIdField("essay")
    title = models.CharField(max_length=50, default="", blank=True)
    history = HistoricalRecords(use_base_model_db=True)  # It is not told of the public ID.


class Receipt(models.Model):
    id = TicketField(primary_key=True)
    public_id = PublicIdField("sales_receipt")
