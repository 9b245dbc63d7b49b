import type { ReactNode } from 'react';

interface ChoiceProps<Option> {
  readonly options: readonly Option[];
  readonly chosen: Option | undefined;
  choose(option: NoInfer<Option>): void;
}

/** A row of buttons, of which one is pressed. */
export function Choice<Option extends string>({ options, chosen, choose }: ChoiceProps<Option>): ReactNode {
  return (
    <span className="choice">
      {options.map((option) => (
        <button key={option} type="button" aria-pressed={option === chosen} onClick={() => choose(option)}>
          {option}
        </button>
      ))}
    </span>
  );
}
