# Writes dist/apm-windows-x86_64/, its archive and their checksums.
python "$PSScriptRoot/../nox" -s build "--" @args
exit $LASTEXITCODE
