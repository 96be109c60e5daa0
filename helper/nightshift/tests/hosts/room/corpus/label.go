// Asks Go's type checker which files use each declaration. Arguments: a module's folder, then some of its packages.
package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
)

type declaration struct {
	File  string   `json:"file"`
	Name  string   `json:"name"`
	Owner string   `json:"owner,omitempty"`
	At    int      `json:"at"`
	Inner int      `json:"inner"`
	Users []string `json:"users"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	root, positions := must(filepath.Abs(os.Args[1])), token.NewFileSet()
	config := types.Config{Importer: importer.ForCompiler(positions, "source", nil)}
	place := func(at token.Pos) (string, int) {
		position := positions.PositionFor(at, false)
		file, _ := filepath.Rel(root, position.Filename)
		return file, position.Offset
	}
	files, all, users := []string{}, []*declaration{}, map[string][]string{}

	for _, name := range os.Args[2:] {
		folder := filepath.Join(root, name)
		var trees []*ast.File
		for _, file := range must(build.ImportDir(folder, 0)).GoFiles {
			trees = append(trees, must(parser.ParseFile(positions, filepath.Join(folder, file), nil, 0)))
			files = append(files, filepath.Join(name, file))
		}
		info := types.Info{Uses: map[*ast.Ident]types.Object{}}
		must(config.Check(name, positions, trees, &info))
		for word, object := range info.Uses {
			user, _ := place(word.Pos())
			key := fmt.Sprint(place(object.Pos()))
			users[key] = append(users[key], user)
		}

		add := func(node ast.Node, name *ast.Ident, owner string) {
			one := &declaration{Name: name.Name, Owner: owner}
			one.File, one.At = place(name.Pos())
			for part := range ast.Preorder(node) {
				if word, ok := part.(*ast.Ident); ok {
					_, one.Inner = place(word.Pos())
				}
			}
			all = append(all, one)
		}
		for _, tree := range trees {
			ast.Inspect(tree, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.FuncDecl:
					owner := ""
					if node.Recv != nil {
						owner = types.ExprString(node.Recv.List[0].Type)
					}
					add(node, node.Name, owner)
				case *ast.TypeSpec:
					add(node, node.Name, "")
				case *ast.ValueSpec:
					add(node, node.Names[0], "")
				default:
					return true
				}
				return false
			})
		}
	}
	for _, one := range all {
		one.Users = append([]string{}, users[fmt.Sprint(one.File, one.At)]...)
	}
	os.Stdout.Write(must(json.Marshal(map[string]any{"files": files, "declarations": all})))
}
