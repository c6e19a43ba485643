"""The kinds of thing that an example can hold, a file each. A job is put together from these."""
