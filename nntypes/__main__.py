"""`python -m nntypes`."""

from nntypes.cli import main

raise SystemExit(main())
