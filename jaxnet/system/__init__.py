"""What the operating system allows this process, and Ctrl-C."""
