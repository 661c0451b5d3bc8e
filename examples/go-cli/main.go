// pmguard runs a package manager without the caller's tokens, and refuses blocked packages.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var blocked = []string{"badpkg"}

func main() {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Println("pmguard 1.0\nusage: pmguard MANAGER [ARGUMENT...]")
		return
	}
	for _, argument := range os.Args[2:] {
		for _, name := range blocked {
			if packageName(argument) == name {
				fmt.Fprintf(os.Stderr, "pmguard: %s is blocked\n", name)
				os.Exit(3)
			}
		}
	}
	manager := exec.Command(os.Args[1], os.Args[2:]...)
	manager.Env = withoutTokens(os.Environ())
	manager.Stdin, manager.Stdout, manager.Stderr = os.Stdin, os.Stdout, os.Stderr
	var exit *exec.ExitError
	if err := manager.Run(); errors.As(err, &exit) {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "pmguard:", err)
		os.Exit(127)
	}
}

// packageName drops the folder and the version: "dist/name-1.0.tgz" and "name@1" are both "name".
func packageName(argument string) string {
	name := filepath.Base(argument)
	if end := strings.IndexAny(name, "-@="); end > 0 {
		return name[:end]
	}
	return name
}

func withoutTokens(variables []string) (kept []string) {
	for _, variable := range variables {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_TOKEN") {
			fmt.Fprintln(os.Stderr, "pmguard: withheld", name)
		} else {
			kept = append(kept, variable)
		}
	}
	return kept
}
