from django.db import models


class Mention(models.Model):
    post = models.ForeignKey("app.Post", models.DO_NOTHING, db_constraint=False, related_name="+")
