"""Moved to `render.conditions`."""

from steadyrt.render.conditions import Machines as Machines
from steadyrt.render.conditions import fleet_title as fleet_title
from steadyrt.render.conditions import table_by_kind as table_by_kind
