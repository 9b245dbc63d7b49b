import { OperatorError } from '../errors.ts';
import { buildDeclaredSchema, mergeDefinitions } from './declared-schema.ts';
import type { Catalog } from './definitions.ts';
import { checkGeneratedNames, expand } from './expand.ts';
import { type Problem, type Report, SchemaError } from './problems.ts';
import { publish } from './publish.ts';
import { readDefinitions } from './read-definitions.ts';
import { readDocuments } from './read-documents.ts';
import { checkSubgraph } from './subgraph.ts';

/** Runs one stage of reading, and stops with all its problems before they can cause false ones in the next. */
function stage<T>(work: (report: Report) => T | undefined): T {
  const problems: Problem[] = [];
  const result = work((problem) => problems.push(problem));
  if (problems.length > 0 || result === undefined) throw new SchemaError(problems);
  return result;
}

/** Reads a schema folder. Throws a `SchemaError` for whatever can be found wrong without a database. */
export function loadCatalog(folder: string): Catalog {
  const document = stage((report) => mergeDefinitions(readDocuments(folder, report)));
  const declared = stage((report) => buildDeclaredSchema(document, report));
  const declarations = stage((report) => {
    const found = readDefinitions(declared, folder, report);
    checkGeneratedNames(found, report);
    return found;
  });
  if (!declared.getQueryType() && !declared.getMutationType() && !declared.getSubscriptionType()) {
    throw new OperatorError(
      `The schema folder ${folder} declares no view. Add a @live field to "type Subscription".`,
    );
  }
  const expanded = expand(document, declarations);
  const published = publish(expanded);
  checkSubgraph(published);
  return { ...declarations, expanded, published };
}
