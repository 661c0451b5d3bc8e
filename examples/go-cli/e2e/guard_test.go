package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// With this flag the test binary stands in for a manager, and lists the variables that it got.
const listVariables = "--list-variables"

func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] != listVariables {
		os.Exit(m.Run())
	}
	for _, variable := range os.Environ() {
		fmt.Println("got", strings.Split(variable, "=")[0])
	}
}

// guard runs the built binary. Its output is logged, so the tier sees any canary in it.
func guard(t *testing.T, folder string, arguments ...string) (string, error) {
	command := exec.Command(os.Getenv("PMGUARD_BINARY"), arguments...)
	command.Dir = folder
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	return string(output), err
}

func chosen(t *testing.T) manager {
	row, known := managers[os.Getenv("MANAGER")]
	if !known {
		t.Fatalf("MANAGER is %q. Run `nox -s e2e`.", os.Getenv("MANAGER"))
	}
	return row
}

func TestAPackageIsInstalled(t *testing.T) {
	row, project := chosen(t), t.TempDir()
	_, err := guard(t, project, append(row.install, row.publish(t, "goodpkg"))...)
	must(t, err)
	_, err = os.Stat(filepath.Join(project, row.installed, "goodpkg"))
	must(t, err)
}

func TestABlockedPackageIsRefused(t *testing.T) {
	row, project := chosen(t), t.TempDir()
	output, err := guard(t, project, append(row.install, row.publish(t, "badpkg"))...)
	written, _ := os.ReadDir(project)
	if err == nil || !strings.Contains(output, "badpkg is blocked") || len(written) > 0 {
		t.Fatalf("not refused: exit %v, wrote %v", err, written)
	}
}

func TestTokensAreWithheld(t *testing.T) {
	output, err := guard(t, "", os.Args[0], listVariables)
	must(t, err)
	for _, wanted := range []string{"got MANAGER", "withheld NPM_TOKEN"} {
		if !strings.Contains(output, wanted) {
			t.Errorf("the output lacks %q", wanted)
		}
	}
	if strings.Contains(output, "got NPM_TOKEN") {
		t.Error("the manager got NPM_TOKEN")
	}
}
