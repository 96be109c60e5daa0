// The strip: who answers, the pickers, and the limits, on one line.

import type { ElementTable, RenderElement } from 'claude-code'
import type { Picker, Request, Strip, Week } from '../protocol.ts'

type Send = (request: Request) => void
/** Of those that do not fit, the part with the lowest `worth` is left out first. */
type Part = { drawn: RenderElement; width: number; worth: number }
export type Room = { columns: number; offersTalk: boolean; hasBrowser: boolean }

const WORTH = { effort: 1, model: 2, tools: 3, talk: 4, limits: 5, hint: 6, status: 7 }
const WIDE_GAP = 3
/** What the host draws around a picker's value, and around a button's label. */
const PICKER_FRAME = ' ▾'.length
const BUTTON_FRAME = '[  ]'.length

/** It spells things out if all of that fits. */
export function strip(ui: ElementTable, shown: Strip, room: Room, send: Send): RenderElement {
  const spelled = parts(ui, shown, room, true, send)
  const isWide = width(spelled, WIDE_GAP) <= room.columns
  let kept = isWide ? spelled : parts(ui, shown, room, false, send)
  while (kept.length > 1 && width(kept, 1) > room.columns) {
    const least = Math.min(...kept.map(({ worth }) => worth))
    kept = kept.filter(({ worth }) => worth > least)
  }
  const children = kept.map(({ drawn }) => ui.Box({ flexShrink: kept.length > 1 ? 0 : 1, children: drawn }))
  return ui.Box({ columnGap: isWide ? WIDE_GAP : 1, children })
}

function width(row: Part[], gap: number): number {
  return row.reduce((sum, part) => sum + part.width + gap, -gap)
}

function parts(ui: ElementTable, shown: Strip, room: Room, isWide: boolean, send: Send): Part[] {
  const text = (children: string, worth: number, style: object = {}): Part => ({
    drawn: ui.Text({ ...style, wrap: 'truncate-end', children }),
    width: children.length,
    worth,
  })
  const status = `${isWide ? shown.status : shown.shortStatus} ${shown.grants}`.trim()
  const row = [text(status, WORTH.status, shown.isCodex ? { bold: true, color: 'success' } : { dimColor: true })]
  for (const one of shown.pickers) if (room.hasBrowser || !one.needsBrowser) row.push(picker(ui, one, isWide, send))
  const figures = [shown.used, shown.showsCodex && week(shown.week, isWide), shown.shortWindow]
  const limits = figures.filter((figure) => !!figure).join(isWide ? ' · ' : ' ')
  if (limits) row.push(text(limits, WORTH.limits))
  if (room.offersTalk) {
    const drawn = ui.Button({
      key: 'talk',
      label: 'Talk',
      onPress: () => send({ type: 'pick', key: 'talk', value: '' }),
    })
    row.push({ drawn, width: 'Talk'.length + BUTTON_FRAME, worth: WORTH.talk })
  }
  if (shown.hint) row.push(text(shown.hint, WORTH.hint, { color: 'warning' }))
  return row
}

function picker(ui: ElementTable, { key, label, value, options }: Picker, isWide: boolean, send: Send): Part {
  const named = (option: string): string => (isWide ? option : option.replace(/^gpt-/, ''))
  const drawn = ui.Select({
    key,
    ...(label && { label }),
    value,
    options: options.map((option) => ({ value: option, label: named(option) })),
    onSelect: (picked) => send({ type: 'pick', key, value: picked }),
  })
  const written = label ? `${label}: ${named(value)}` : named(value)
  return {
    drawn,
    width: written.length + PICKER_FRAME,
    worth: key === 'model' || key === 'tools' ? WORTH[key] : WORTH.effort,
  }
}

/** Lit tiles are what is left of the limit, and the mark stands after the days that are left of the week. */
function week(left: Week | null, isWide: boolean): string {
  if (!left) return '7d unknown'
  const tiles = [...'■'.repeat(left.lit).padEnd(7, '□')]
  if (left.mark !== null) tiles.splice(left.mark, 0, '│')
  const spelled = ` ${left.percentLeft}% left${left.resets ? ` until ${left.resets}` : ''}`
  return `7d ${tiles.join('')}${isWide ? spelled : ''}`
}
