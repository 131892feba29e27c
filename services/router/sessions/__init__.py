"""What earlier tasks of a session mean for the next one."""
