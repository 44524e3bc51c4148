"""Tools that take and return real data, and the data that they are called with."""

from work import held_out, tuning

WORKS = tuning.WORKS | held_out.WORKS
