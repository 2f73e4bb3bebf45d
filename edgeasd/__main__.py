"""`python -m edgeasd`."""

from edgeasd.cli.main import main

if __name__ == "__main__":
    main()
