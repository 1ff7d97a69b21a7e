"""Statistics: functions from arrays to numbers, without I/O."""
