export interface Refusal {
  decision?: "BLOCK" | "REQUIRE_APPROVAL";
  code: string;
  reason: string;
  ruleId?: string;
  decisionId?: string;
  approvalId?: string;
}

/** Remit refused, or gave no answer that could be trusted. Either way, the tool has not run. */
export class RemitError extends Error {
  override readonly name = "RemitError";
  readonly decision: "BLOCK" | "REQUIRE_APPROVAL";
  /** One of the pipeline's codes, `UNAUTHENTICATED` or `PERMISSION_DENIED`. */
  readonly code: string;
  readonly reason: string;
  readonly ruleId: string | undefined;
  /** Absent when no decision came from the server. */
  readonly decisionId: string | undefined;
  readonly approvalId: string | undefined;

  constructor(refusal: Refusal, options?: ErrorOptions) {
    super(`${refusal.code}: ${refusal.reason}`, options);
    this.decision = refusal.decision ?? "BLOCK";
    this.code = refusal.code;
    this.reason = refusal.reason;
    this.ruleId = refusal.ruleId;
    this.decisionId = refusal.decisionId;
    this.approvalId = refusal.approvalId;
  }
}
