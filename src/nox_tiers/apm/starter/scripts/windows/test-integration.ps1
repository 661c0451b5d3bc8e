# The two Windows tiers. The switches change nothing, since builds and runtimes are cached.
param([switch]$SkipBuild, [switch]$SkipRuntimes)
$extra = @(-split "$env:PYTEST_EXTRA_ARGS")
if ($env:PYTEST_MARK_EXPR) { $extra += "-m", $env:PYTEST_MARK_EXPR }
python "$PSScriptRoot/../nox" -s lifecycle_built integration_windows "--" @args @extra
exit $LASTEXITCODE
