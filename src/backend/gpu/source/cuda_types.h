// The small vectors that GLSL and Metal have built in.
#pragma once

#define FN __device__ __forceinline__

typedef unsigned int uint;
typedef unsigned long long Address;

template <class T, int N>
struct alignas(N * sizeof(T)) Vector {
  T elements[N];

  Vector() = default;
  FN explicit Vector(T all) {
#pragma unroll
    for (int i = 0; i < N; ++i) elements[i] = all;
  }
  FN Vector(T a, T b) : elements{a, b} {}
  FN Vector(T a, T b, T c, T d) : elements{a, b, c, d} {}

  FN T& operator[](int i) { return elements[i]; }
  FN T operator[](int i) const { return elements[i]; }
};

typedef Vector<float, 4> Quad;
typedef Vector<uint, 4> Words;
typedef Vector<uint, 2> Pair;

FN Quad operator+(Quad a, Quad b) { return Quad(a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]); }
FN Quad operator-(Quad a, Quad b) { return Quad(a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]); }
FN Quad operator*(Quad a, Quad b) { return Quad(a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]); }
FN Quad operator*(Quad a, float b) { return a * Quad(b); }
FN float dot(Quad a, Quad b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3]; }
