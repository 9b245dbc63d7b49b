import {
  coerceInputLiteral,
  type GraphQLArgument,
  type GraphQLInputField,
  getNullableType,
  isInputObjectType,
} from 'graphql';
import { type Declared, directiveOn } from './directives.ts';

export type InputDefinition = GraphQLArgument | GraphQLInputField;

/** Its default as a resolver would get it, or undefined if it has none. Our schemas are all built from SDL. */
export function defaultOf({ default: written, type }: InputDefinition): unknown {
  return written?.literal && coerceInputLiteral(written.literal, type);
}

/** None unless it is one input object. */
export function fieldsOfInput({ type }: InputDefinition): readonly InputDefinition[] {
  const object = getNullableType(type);
  return isInputObjectType(object) ? Object.values(object.getFields()) : [];
}

/** The argument and the input fields that a name such as `filters.country` leads through, if they all exist. */
export function inputsTo(args: readonly InputDefinition[], path: string): InputDefinition[] | undefined {
  const [first, ...rest] = path.split('.');
  const input = args.find(({ name }) => name === first);
  const further = input && (rest.length > 0 ? inputsTo(fieldsOfInput(input), rest.join('.')) : []);
  return further && [input as InputDefinition, ...further];
}

/** Whether a token fills this argument or input field, or must allow its value. */
export function isGranted(input: Declared): boolean {
  return directiveOn(input, 'claim') !== undefined || directiveOn(input, 'among') !== undefined;
}
