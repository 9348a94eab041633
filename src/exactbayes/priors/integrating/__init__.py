"""The prior of any other shape, which updates by quadrature."""
