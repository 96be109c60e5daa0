// The pane for what is too long for the chat.

import type { ElementTable, RenderElement } from 'claude-code'

export function pane({ Box, Code, Text }: ElementTable, text: string, isDiff: boolean): RenderElement {
  if (!isDiff) return Text({ children: text })
  const children = text.split(/^(?=diff --git |# By )/m).flatMap((part) => {
    if (part.startsWith('# By ')) return [Text({ bold: true, underline: true, children: part.slice(2).trim() })]
    const file = part.replace('diff --git ', '')
    const at = file.indexOf('\n@@ ')
    const header = at < 0 ? file : file.slice(0, at)
    const path = /^(?:\+\+\+ b|--- a)\/(.*?)\t?$/m.exec(header)?.[1]
    return path && at >= 0
      ? [Text({ bold: true, children: path }), Code({ source: file.slice(at + 1), path, format: 'diff' })]
      : [Text({ children: header.trimEnd() })]
  })
  return Box({ flexDirection: 'column', children })
}
