"""Imports django_snowflake as a system would whose kernel does not mark a fork."""

import sys
from importlib import import_module

real, sys.platform = sys.platform, "freebsd"
import_module("django_snowflake")
sys.platform = real
