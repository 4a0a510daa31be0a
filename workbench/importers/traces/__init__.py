"""Imports traces: OpenTelemetry spans in several conventions and envelopes, and Langfuse's exports."""
