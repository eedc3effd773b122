"""`python -m bilinopt` is the `bilinopt` command."""

from bilinopt.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
