// The morning's screen. The helper has laid it out, and hears of each key.

import type { ElementTable, RenderElement } from 'claude-code'
import type { Board, BoardLine } from '../protocol.ts'

type Press = (key: string, text?: string) => void

const STYLES = {
  plain: {},
  quiet: { dimColor: true },
  good: { color: 'success' },
  doubtful: { color: 'warning' },
  bad: { color: 'error' },
} as const

export function board({ Box, Button, Code, Input, Text }: ElementTable, shown: Board, press: Press): RenderElement {
  const keys = shown.keys.map(({ key, label }) =>
    Box({ flexShrink: 0, children: Button({ key, label, hotkey: key, plain: true, onPress: () => press(key) }) }),
  )
  const line = ({ text, tone, isChosen }: BoardLine): RenderElement =>
    Text({ ...STYLES[tone], bold: isChosen, wrap: 'truncate-end', children: text || ' ' })
  const { diff, field } = shown
  return Box({
    flexDirection: 'column',
    children: [
      Box({ columnGap: 2, flexWrap: 'wrap', children: keys }),
      ...shown.lines.map(line),
      !!diff && Code({ source: diff.hunks, path: diff.path, format: 'diff' }),
      !!field && Input({ key: 'comment', label: field, autoFocus: true, onSubmit: (text) => press('Enter', text) }),
    ],
  })
}
