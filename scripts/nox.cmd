@python "%~dp0nox" %*
