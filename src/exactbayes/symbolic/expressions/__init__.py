"""SymPy made safe: conversion, huge numbers, precise values and a budget of work."""
