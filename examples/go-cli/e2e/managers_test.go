package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"
)

type manager struct {
	install   []string
	publish   func(t *testing.T, name string) string // returns what to install
	installed string                                 // the folder that packages land in
}

var managers = map[string]manager{
	"npm":  {[]string{"npm", "install", "--offline"}, nodePackage, "node_modules"},
	"pnpm": {[]string{"pnpm", "add", "--offline"}, nodePackage, "node_modules"},
	"pip":  {[]string{"pip", "install", "--no-index", "--target=site"}, wheel, "site"},
}

func nodePackage(t *testing.T, name string) string {
	folder := filepath.Join(t.TempDir(), name)
	must(t, os.Mkdir(folder, 0o755))
	manifest := `{"name": "` + name + `", "version": "1.0.0"}`
	must(t, os.WriteFile(filepath.Join(folder, "package.json"), []byte(manifest), 0o644))
	return folder
}

func wheel(t *testing.T, name string) string {
	file, err := os.Create(filepath.Join(t.TempDir(), name+"-1.0-py3-none-any.whl"))
	must(t, err)
	archive, info := zip.NewWriter(file), name+"-1.0.dist-info/"
	for path, text := range map[string]string{
		name + "/__init__.py": "",
		info + "METADATA":     "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
		info + "WHEEL":        "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":       "",
	} {
		entry, err := archive.Create(path)
		must(t, err)
		_, err = entry.Write([]byte(text))
		must(t, err)
	}
	must(t, archive.Close())
	must(t, file.Close())
	return file.Name()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
