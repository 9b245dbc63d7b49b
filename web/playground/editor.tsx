import { json } from '@codemirror/lang-json';
import { Annotation, Prec } from '@codemirror/state';
import { keymap } from '@codemirror/view';
import { graphql, updateSchema } from 'cm6-graphql';
import { basicSetup, EditorView } from 'codemirror';
import type { GraphQLSchema } from 'graphql';
import { type ReactNode, useEffect, useEffectEvent, useRef } from 'react';

/** Marks a change that was not typed here. */
const FROM_OUTSIDE = Annotation.define<true>();

interface EditorProps {
  readonly label: string;
  readonly language: 'graphql' | 'json';
  readonly text: string;
  readonly schema?: GraphQLSchema;
  onEdit(text: string): void;
  onCursor?(offset: number): void;
  onRun(): void;
}

/** CodeMirror, kept in step with `text`. */
export function Editor({ label, language, text, schema, onEdit, onCursor, onRun }: EditorProps): ReactNode {
  const parent = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const edited = useEffectEvent(onEdit);
  const moved = useEffectEvent((at: number) => onCursor?.(at));
  const run = useEffectEvent(onRun);

  useEffect(() => {
    const runKey = { key: 'Mod-Enter', run: () => run() === undefined };
    view.current = new EditorView({
      parent: parent.current as HTMLElement,
      extensions: [
        basicSetup,
        language === 'json' ? json() : graphql(undefined, { showErrorOnInvalidSchema: false }),
        Prec.highest(keymap.of([runKey])),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ 'aria-label': label }),
        EditorView.updateListener.of(({ docChanged, state, transactions }) => {
          moved(state.selection.main.head);
          if (docChanged && !transactions.some((one) => one.annotation(FROM_OUTSIDE)))
            edited(state.doc.toString());
        }),
      ],
    });
    return () => view.current?.destroy();
  }, [label, language]);

  useEffect(() => {
    const { doc } = (view.current as EditorView).state;
    if (doc.toString() === text) return;
    view.current?.dispatch({
      changes: { from: 0, to: doc.length, insert: text },
      annotations: FROM_OUTSIDE.of(true),
    });
  }, [text]);

  useEffect(() => {
    if (schema) updateSchema(view.current as EditorView, schema);
  }, [schema]);

  return <div className="editor" ref={parent} />;
}
