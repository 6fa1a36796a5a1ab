#include "base/memory.h"

#include "base/shared_library.h"
#include "base/windows/calls.h"

// After windows.h.
#include <dxgi.h>
#include <wrl/client.h>

namespace hone {

size_t dedicated_video_memory(uint32_t vendor, uint32_t device) {
  const auto dxgi = DynamicLibrary::open("dxgi.dll");
  if (!dxgi) return 0;
  const auto create = dxgi->function<decltype(CreateDXGIFactory1)>("CreateDXGIFactory1");
  Microsoft::WRL::ComPtr<IDXGIFactory1> factory;
  if (FAILED(create(IID_PPV_ARGS(factory.GetAddressOf())))) return 0;
  Microsoft::WRL::ComPtr<IDXGIAdapter1> adapter;
  for (UINT index = 0; SUCCEEDED(factory->EnumAdapters1(index, adapter.ReleaseAndGetAddressOf())); ++index) {
    DXGI_ADAPTER_DESC1 description{};
    if (SUCCEEDED(adapter->GetDesc1(&description)) && description.VendorId == vendor &&
        description.DeviceId == device) {
      return description.DedicatedVideoMemory;
    }
  }
  return 0;
}

}  // namespace hone
