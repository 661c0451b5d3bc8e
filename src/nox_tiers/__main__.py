from nox_tiers.cli import main

raise SystemExit(main())
