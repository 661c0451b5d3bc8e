"""A stand-in for GitHub: git over HTTP, the REST API, raw files, archives and releases.

It speaks plain HTTP and routes by the Host header. The sandbox gives it GitHub's names and TLS.
`nox -l` loads this module, so it holds only constants.
"""

WEB = "github.com"
API = "api.github.com"
UPLOADS = "uploads.github.com"
ARCHIVES = "codeload.github.com"
RAW = "raw.githubusercontent.com"
ASSETS = "release-assets.githubusercontent.com"
HOSTS = (WEB, API, UPLOADS, ARCHIVES, RAW, ASSETS)

TOKEN = "github_pat_made_up_by_nox_tiers"  # copilot refuses the classic form, ghp_
URL_VARIABLE = "TIERS_GITHUB_URL"
KIT_HEADER = "X-Tiers-Kit"  # marks the test kit's own requests, which get no record and no fault
