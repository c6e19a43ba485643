"""The Beam stages. Each step is a plain generator function, which may be run again and may be run anywhere."""
