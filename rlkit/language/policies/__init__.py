"""Policies of text tasks."""
