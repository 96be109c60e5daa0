// Asks the TypeScript compiler which files use each declaration. Arguments: the compiler's folder, then the package's.

import { createRequire } from 'node:module'
import { relative, resolve } from 'node:path'

const [compiler, root] = process.argv.slice(2).map((folder) => resolve(folder))
const ts = createRequire(import.meta.url)(compiler)
const paths = ts.sys.readDirectory(root, ['.ts', '.js'], ['**/node_modules', '**/*.d.ts', '**/tests'])
const options = { allowJs: true, checkJs: true, module: 'preserve', target: 'esnext', types: [] }
const program = ts.createProgram(paths, ts.convertCompilerOptionsFromJson(options, root).options)
const checker = program.getTypeChecker()
const files = paths.map((path) => program.getSourceFile(path))

function identifiers(node, found = []) {
  if (ts.isIdentifier(node)) found.push(node)
  ts.forEachChild(node, (child) => void identifiers(child, found))
  return found
}

const declarations = new Map()
for (const file of files) {
  const byte = (node) => Buffer.byteLength(file.text.slice(0, node.getStart()))
  const add = (node, owner) => {
    if (!node.name || !ts.isIdentifier(node.name) || /^require\(/.test(node.initializer?.getText() ?? '')) return
    const [at, inner] = [node.name, identifiers(node).at(-1)].map(byte)
    declarations.set(node, { file: relative(root, file.fileName), name: node.name.text, owner, at, inner, users: [] })
  }
  for (const statement of file.statements) {
    for (const node of statement.declarationList?.declarations ?? [statement]) add(node)
    if (!ts.isClassDeclaration(statement)) continue
    for (const member of statement.members.filter(ts.isMethodDeclaration)) add(member, statement.name?.text)
  }
}

// Every declaration that a symbol stands for, through imports and through `module.exports = { name }`.
function meant(symbol, seen = new Set()) {
  if (!symbol || seen.has(symbol)) return []
  seen.add(symbol)
  const own = checker.getRootSymbols(symbol).flatMap((one) => one.declarations ?? [])
  const further = own.flatMap((node) => {
    if (ts.isBindingElement(node) && ts.isObjectBindingPattern(node.parent)) {
      return checker.getTypeAtLocation(node.parent).getProperty((node.propertyName ?? node.name).getText())
    }
    if (node.parent?.parent?.left?.getText() !== 'module.exports') return []
    if (ts.isShorthandPropertyAssignment(node)) return checker.getShorthandAssignmentValueSymbol(node)
    return node.initializer && ts.isIdentifier(node.initializer) ? checker.getSymbolAtLocation(node.initializer) : []
  })
  if (symbol.flags & ts.SymbolFlags.Alias) further.push(checker.getAliasedSymbol(symbol))
  return [...own, ...further.flatMap((next) => meant(next, seen))]
}

for (const file of files) {
  const used = new Set(identifiers(file).flatMap((name) => meant(checker.getSymbolAtLocation(name))))
  // `{ Name: require('./name') }` passes a class on without any identifier for it.
  for (const { parent: call } of identifiers(file).filter((name) => name.text === 'require')) {
    if (ts.isPropertyAssignment(call.parent)) used.add(checker.getTypeAtLocation(call).symbol?.valueDeclaration)
  }
  for (const node of used) declarations.get(node)?.users.push(relative(root, file.fileName))
}
const names = paths.map((path) => relative(root, path))
console.log(JSON.stringify({ files: names, declarations: [...declarations.values()] }))
