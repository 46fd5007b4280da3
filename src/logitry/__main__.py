"""Run the command line as `python -m logitry`."""

from logitry.cli import main

if __name__ == "__main__":
    main()
