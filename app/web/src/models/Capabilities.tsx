import type { Capability } from "../types";

const titles = { vision: "Sees images", insert: "Completes code", embedding: "Embeddings", reranking: "Reranking" };

export const writes = (capabilities: Capability[] = []) => capabilities.includes("completion");

export const Capabilities = ({ of = [] }: { of?: Capability[] }) => (
  <>
    {of.map(
      (one) =>
        one !== "completion" && (
          <span key={one} class="badge">
            {titles[one]}
          </span>
        ),
    )}
  </>
);
