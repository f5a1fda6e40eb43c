"""The generic relation is declared on a proxy, and its columns on the concrete model."""

from django.contrib.contenttypes.fields import GenericForeignKey
from django.db import models


class Remark(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.BigIntegerField()


class RemarkWithTarget(Remark):
    target = GenericForeignKey()

    class Meta:
        proxy = True


class RemarkWithSubject(Remark):
    subject = GenericForeignKey()

    class Meta:
        proxy = True


class RemarkOnUuid(models.Model):
    content_type = models.ForeignKey("contenttypes.ContentType", models.CASCADE)
    object_id = models.UUIDField()
    target = GenericForeignKey()
