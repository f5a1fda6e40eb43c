from django_snowflake.models import SnowflakeModel
from django_snowflake.public import PublicIdField


class Post(SnowflakeModel):
    public_id = PublicIdField("post")
