"""`tiers completion`: print the code that completes `tiers` in a shell."""

from argcomplete.shell_integration import shellcode

from nox_tiers.commands import command_parser
from nox_tiers.system import console

parser = command_parser("completion")
parser.add_argument(
    "shell",
    choices=("bash", "zsh", "fish", "powershell"),
    help='the shell; in bash, run eval "$(tiers completion bash)"',
)


def main(words: list[str]) -> int:
    console.say(shellcode(["tiers"], shell=parser.parse_args(words).shell))
    return 0
