define routes core {
  10.1.0.0/24 dev w
  10.2.0.0/24 dev e
};
