"""A function of one run becomes a kernel of many. Nothing here knows of networks."""
